"""The EM algorithm, where its E-step has a closed form."""
