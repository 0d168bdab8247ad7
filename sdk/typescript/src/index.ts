export { CairnError } from "./api";
export { Client, type ClientOptions, type EnqueueOptions } from "./client";
export { TaskError, type ErrorClass, type TaskErrorOptions } from "./failure";
export type { Failure, Job, JobEvent, Question, Status } from "./job";
export { Decimal, parse, stringify, type Json } from "./json";
export { handle, type Handler, type HandleOptions, type Taker, type Task } from "./taker";
