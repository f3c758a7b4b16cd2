"""The compiled core: buffers, the plug-in interfaces and one step a learner."""
