// The members of proto/ that the page reads.

export interface Failure {
  stage: string;
  cause: string;
  message: string;
  hint: string;
  finding?: string;
  why?: string;
  /** The evidence as the terminal shows it; added by `rollcall ui`. */
  facts: [label: string, text: string][];
}

export interface Server {
  name: string;
  state: string;
  tools: number;
  resources: number;
  prompts: number;
  tokens: number;
  attempts: number;
  warnings: string[];
  failure?: Failure;
  stage?: string;
  protocol?: string;
  transport?: string;
  elapsed_ms?: number;
  retry_in_ms?: number;
  hub_pid?: number;
  last_failure?: { age_seconds: number; failure: Failure };
}

export interface Gateway {
  id: string;
  pid: number;
  front: string;
  configs: string[];
  client?: string;
  reload_error?: string;
  troubles: string[];
}

export interface ToolChanges {
  added: string[];
  removed: string[];
  changed: string[];
}

export interface Tool {
  state: string;
  reason?: string;
  notes: string[];
  tokens: number;
  name: string;
  server: string;
  description: string;
}

export interface Session {
  id: string;
  principal?: string;
  client: string;
  run?: string;
  calls: number;
  in_flight: number;
  compactions: number;
  recent: { server: string; tool: string; arguments: string; outcome: string; times: number; age_seconds: number }[];
  idle_seconds: number;
  streaks: { server: string; tool: string; count: number; seconds: number; varied_arguments?: boolean }[];
  steers: { id: number; text: string; late: boolean }[];
}

export interface SessionList {
  sessions: Session[];
  unguarded_calls: number;
}

export interface GatewayEvent {
  seq: number;
  time: string;
  kind: string;
  server?: string;
  session?: string;
  message?: string;
  state?: string;
  stage?: string;
  failure?: Failure;
  count?: number;
  changes?: ToolChanges;
}

export interface SpanRow {
  span_id: string;
  depth: number;
  label: string;
  role: string;
  status: string;
  start_ms: number;
  duration_ms: number;
  reason?: string;
  notes: { label: string; text: string; span_id?: string }[];
}

export interface SpanGroup {
  trace_id: string;
  time: string;
  duration_ms: number;
  session?: string;
  rows: SpanRow[];
}

export interface Waterfall {
  groups: SpanGroup[];
  omitted: number;
}

export interface History {
  summary: {
    servers: { name: string; calls: number; errors: number; median_ms: number | null; p95_ms: number | null; unused: string[] }[];
    warnings: string[];
  };
  latest: {
    calls: { time: string; server: string | null; tool: string; session: string | null; outcome: string; error: string | null; duration_ms: number }[];
    earlier: number;
    warnings: string[];
  };
}

/** Something that one gateway said, and when. */
export type From<T> = T & { gateway: string; received: number };
