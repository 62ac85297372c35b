"""Monte Carlo EM."""
