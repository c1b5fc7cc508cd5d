"""Reading and writing recordings, under the names that Unity's trainer package has for that."""
