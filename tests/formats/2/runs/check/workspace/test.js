console.error('Error: the tax is wrong'); process.exit(1)
