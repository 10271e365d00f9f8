"""The command line: arguments, progress and exit status. Numerical libraries load only inside a command."""
