"""Distribution methods, the audit, the report, exports and saved files."""
