"""Mixed models by Fisher scoring, EM, Monte Carlo EM and Gibbs sampling."""
