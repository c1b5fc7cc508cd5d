"""Does this model get in the game what it got in training?"""
