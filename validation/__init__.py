"""Reference figures, the scripts that regenerate them, and checks of glmmkit against them."""
