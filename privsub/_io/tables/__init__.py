"""The one reader of tables, for the data sets and the command line."""
