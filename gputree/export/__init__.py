"""A fitted model as a drawing, as text, or in the form that another tool reads."""
