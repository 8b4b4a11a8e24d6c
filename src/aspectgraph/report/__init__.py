"""The summary of a table of reviews, and its two renderings: an HTML page and a workbook."""

# These are defined here so that the command line can list them without importing pandas.
LANGUAGES = ("zh", "en")
PERIOD_UNITS = ("day", "week", "month", "quarter", "year")
