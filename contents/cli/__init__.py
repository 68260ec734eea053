"""What a person types and sees: flags, output, tables and Ctrl-C."""
