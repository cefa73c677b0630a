"""Tables, figures, the report and the terminal."""
