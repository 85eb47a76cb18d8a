"""The handlers of the console's forms, one module for each subject. Each module has a table `ACTIONS`."""
