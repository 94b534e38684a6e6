# Your own tables, declared in params.yaml. See docs/your-data.md.
user_column: user_id
item_column: item_id
