"""The BUGS language: reading and writing models, data, initial values and batch scripts."""
