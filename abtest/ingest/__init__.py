"""From files and tables as people keep them to typed columns. It knows no experiment."""
