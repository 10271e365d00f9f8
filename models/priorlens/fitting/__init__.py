"""From a model and rows to a plain record of draws and mode; its predictions and its storage."""
