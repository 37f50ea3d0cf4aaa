"""Views of runs and plans for people, shared by the admin and the command line.

Each reads by index and in bounded amounts, however many runs there are.
"""
