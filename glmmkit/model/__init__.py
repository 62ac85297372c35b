"""What a model is: formula, design, families, and the record that estimators return."""
