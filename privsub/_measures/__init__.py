"""The measures of leakage. Each knows its chance level, its interval and how it is written."""
