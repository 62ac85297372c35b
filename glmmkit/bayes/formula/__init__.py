"""A formula's design as statements and data, under priors that scale with the data."""
