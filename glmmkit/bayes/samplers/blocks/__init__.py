"""Joint updates of a latent Gaussian block: normal or flat nodes that enter linear predictors."""
