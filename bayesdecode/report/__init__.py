"""The analysis that `bayesdecode analyze` runs, and the page and figures that report it."""
