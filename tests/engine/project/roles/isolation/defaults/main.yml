items_list: [1]
table: {a: 1}
