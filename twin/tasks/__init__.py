"""The tasks that a batch's recipe calls for: which are done, when the others fall due, and the alert about them."""
