package task

// The hub's tasks share its pod's memory. These say how many of each size may run at once.
const (
	// A repository's task is first tried as a small one.
	SmallTasks  = 8
	SmallMiB    = 96
	LargeTasks  = 1
	LargeMiB    = 512
	ImportTasks = 4
	ImportMiB   = 192

	// BudgetMiB is the most that all tasks take together. The chart's limit is this and 1 GiB for the hub.
	BudgetMiB = SmallTasks*SmallMiB + LargeTasks*LargeMiB + ImportTasks*ImportMiB
)
