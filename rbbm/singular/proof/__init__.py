"""What a proof of a learning coefficient is, and the checker that replays one.

Nothing here searches, and nothing here imports the search. The search can conclude only through
these rules, so a fault in it costs time and never gives a wrong pair.
"""
