interface: object
