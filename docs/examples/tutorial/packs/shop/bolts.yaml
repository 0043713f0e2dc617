id: shop/bolts
category: stock
objective: How many bolts are in stock?
allowed_tools: [in_stock]
assertions: [{type: answer_contains, params: {text: "12"}}]
