- id: light
  user: {goal: Have light, script: [Turn the lamp on., Thank you.]}
  reference: [{name: turn_on}]
  graders: {outcome: [matches_reference]}
- id: dark
  user: {goal: Have it dark, script: [Turn the lamp off., Thank you.]}
  reference: [{name: turn_off}]
  graders: {outcome: [matches_reference]}
