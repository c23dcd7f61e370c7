"""Rules as a Prolog module; and propositional Prolog as rules, with edits put back into it."""
