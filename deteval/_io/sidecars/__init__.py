"""Files that come with the labels: class names, image lists, image sizes and image labels."""
