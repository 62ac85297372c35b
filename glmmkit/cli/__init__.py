"""The commands: they parse, call the library and print. No statistics is done here."""
