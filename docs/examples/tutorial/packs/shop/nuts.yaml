id: shop/nuts
category: stock
objective: How many nuts are in stock?
allowed_tools: [in_stock]
assertions: [{type: answer_contains, params: {text: "40"}}]
