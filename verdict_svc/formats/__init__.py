"""One module for each `--format`, with a function `render` from a report to text."""
