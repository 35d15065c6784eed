"""What it means when a message turns up in a folder. Every store's moves are decided here, and nowhere else.

An `Arrival` holds the facts. `twins.py` says which of the message's other places count, `core.py` makes a move, a copy
or a delivery of them, and `vetoes.py` has the exceptions. `states.py` has every change of a place's state.
"""
