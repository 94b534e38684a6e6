data.name: gowalla
