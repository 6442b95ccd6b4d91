"""Workers, through the services: `client.spawn`."""
