// The API's JSON, as far as the page reads it. docs/explorer.md describes it.

export interface Token {
  token: string;
  token_id: number;
}
export interface Scored extends Token {
  score: number;
}

export interface Model {
  name: string;
  /** What another command needs to open the same model. */
  flags?: string[];
  description: string;
  backend: string;
  config: { layers: number; heads: number };
  /** How many each layer has. */
  slots: number[];
  characters: boolean;
  examples: string[];
}

export interface Tokens {
  tokens: Token[];
  start: boolean;
  dropped: number;
}
export interface Activations extends Tokens {
  activations: number[][];
}
export interface Guesses extends Token {
  layers: { layer: number; top: Scored[] }[];
}
export interface Attention {
  tokens: Token[];
  heads: { layer: number; head: number; pattern: number[][] }[];
}

export interface Part {
  name: string;
  value: number;
  source: string;
  layer: number;
  index: number;
}
export interface Attribution extends Token {
  versus?: string;
  probability: number;
  logit: number;
  parts: Part[];
  part_count: number;
  totals: Record<string, number>;
}

export interface Context {
  tokens: string[];
  activations: number[];
  at: number;
}
export interface Prototype {
  distance: number;
  text: (Token & { before: string; after: string }) | null;
}
export interface Card {
  taught?: Memory;
  prototype?: Prototype;
  layer: number;
  slot: number;
  sign: number;
  writes: Scored[];
  contexts: Context[];
  opposite?: Scored[];
  opposite_contexts?: Context[];
  firing_rate: number;
  threshold: number;
  histogram: number[];
  bin_width: number;
  loss_rise?: number;
  loss_error?: number;
  divergence?: number;
  loss_tokens?: number;
  estimated?: boolean;
}
export interface Search {
  text?: string;
  layer?: number;
  slot?: number;
  within: string;
  order: string;
  reverse: boolean;
  offset: number;
  count: number;
}
export interface Found {
  total: number;
  slots: Card[];
}
export interface Progress {
  corpus: string;
  tokens: number;
  stage: string;
  done: number;
  total: number;
  paused: boolean;
  error?: string;
}

export interface GraphNode extends Token {
  id: string;
  kind: "embedding" | "slot" | "logit";
  layer: number;
  slot: number;
  position: number;
  activation: number;
  mean: number;
  score: number;
  writes?: Scored[];
}
export interface Edge {
  source: string;
  target: string;
  weight: number;
  direct: number;
  heads?: { layer: number; head: number; weight: number }[];
}
export interface Place {
  x: number;
  line: number;
  width: number;
}
export interface Layout {
  places: Place[];
  columns: Place[];
  bands: { layer: number; first: number; lines: number }[];
  width: number;
  lines: number;
}
export interface Graph extends Token {
  layout: Layout;
  taught?: string[];
  versus?: string;
  tokens: Token[];
  nodes: GraphNode[];
  edges: Edge[];
  explained: number;
  check: { removed: number; before: number; after: number; random: number };
}

export interface Gain {
  kind: "slot" | "head";
  layer: number;
  index: number;
  gain: number;
}
export interface Lesson {
  kind: "line" | "fact";
  prompt: string;
  subject?: string;
  text: string;
}
export type Change = Gain | Lesson;
export interface Memory {
  name: string;
  context: string;
  continuation: string;
  subject?: string;
  layer: number;
  slots: number[];
}
export interface Taught {
  memories: Memory[];
  replaced?: string[];
  held: boolean[];
}

export interface Results {
  model: Model;
  tokens: Tokens;
  activations: Activations;
  lens: Guesses;
  attribute: Attribution;
  attention: Attention;
  graph: Graph;
  index: Progress;
  slots: Found;
  card: Card;
  lessons: Taught;
}
