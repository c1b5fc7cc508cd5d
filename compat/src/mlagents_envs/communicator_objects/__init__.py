"""The protocol's messages, under the module names that Unity generates for them."""
