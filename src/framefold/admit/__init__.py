"""The door: checking a whole batch, or one row, and putting it in the forms that the engine takes."""
