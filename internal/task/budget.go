package task

// The hub's tasks share its pod's memory. These say how many of each size may run at once.
const (
	// A repository's task is first tried as a small one.
	SmallTasks, SmallMiB   = 8, 96
	LargeTasks, LargeMiB   = 1, 512
	ImportTasks, ImportMiB = 4, 192

	// BudgetMiB is the most that all tasks take together. The chart's limit is this and 1 GiB for the hub.
	BudgetMiB = SmallTasks*SmallMiB + LargeTasks*LargeMiB + ImportTasks*ImportMiB
)
