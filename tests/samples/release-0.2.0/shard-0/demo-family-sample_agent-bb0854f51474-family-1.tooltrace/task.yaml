schema_version: 1
id: demo/family
version: '1.0.0'
name: ''
category: demo
difficulty: medium
tags: []
long_context: false
objective: Write 42 to answer.txt. (demo/family)
description: Draw 190.
system_prompt: null
allowed_tools:
- read_file
- write_file
- shell
tool_descriptions: {}
tools: []
state: {}
environment: null
user: null
starting_workspace: {}
workspace_dir: null
binary_files: {}
executable_files: []
fixtures: {}
attachments: []
hidden_files: {}
timeout_seconds: 120.0
max_steps: 25
max_inner_calls: 20000
max_tokens: null
max_cost_usd: null
network_policy: disabled
sandbox: null
image: null
container: null
resource_limits:
  max_memory_mb: null
  max_cpus: null
  max_disk_mb: null
  max_processes: null
requires_tools: []
requires_capabilities: []
perturbations: []
assertions:
- type: file_contains
  params:
    path: answer.txt
    text: '42'
  weight: 1.0
  description: ''
judges: []
min_pass_rate: null
expected_artifacts: []
metadata:
  scripted_script:
  - tool: write_file
    args:
      path: answer.txt
      content: '42'
