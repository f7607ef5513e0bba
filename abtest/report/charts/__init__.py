"""SVG charts. Positions are percentages, so a chart fits any width and its text keeps its size.

No user's text is drawn here, so nothing needs escaping, which would take most of the time.
"""
