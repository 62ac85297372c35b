"""Maximum likelihood: Fisher scoring, EM and Monte Carlo EM."""
