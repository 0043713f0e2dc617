"""The pages and their forms. They call what the API calls, under the same rights."""
