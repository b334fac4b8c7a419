package flow

var StepsWithTasks = stepsWithTasks
