"""The formula language: text to trees (`grammar`), trees to terms (`terms`) and to values."""
