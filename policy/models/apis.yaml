# What keymoat knows of the APIs of models, in order to count their tokens. See docs/budgets.md.

# Under a budget, a write to one of these must be a call or free. Elsewhere only calls are counted.
hosts:
  - api.openai.com
  - "*.api.openai.com"
  - chatgpt.com
  - "*.openai.azure.com"
  - "*.services.ai.azure.com"
  - api.anthropic.com
  - generativelanguage.googleapis.com
  - cloudcode-pa.googleapis.com
  - "*aiplatform.googleapis.com"
  - "bedrock*.amazonaws.com"
  - "bedrock*.api.aws"
  - openrouter.ai
  - api.mistral.ai
  - api.groq.com
  - api.deepseek.com
  - api.x.ai
  - api.together.xyz
  - api.together.ai
  - api.cerebras.ai
  - api.fireworks.ai

# `paths` are the ends of paths. `limits` are the fields that bound the output.
calls:
  - paths: [/completions]
    limits: [max_tokens, max_completion_tokens]
    model_after: /deployments/
    streams_without_usage: true
  - paths: [/v1/responses, /openai/responses, /codex/responses, /responses/compact]
    limits: [max_output_tokens]
  - paths: [/v1/messages]
    limits: [max_tokens]
  - paths: ["/*:generateContent", "/*:streamGenerateContent"]
    limits: [generationConfig.maxOutputTokens]
    model_after: /models/
  - paths: [/v1beta/interactions, /v1/interactions]
    limits: [generation_config.max_output_tokens]
  - paths: ["/*:rawPredict", "/*:streamRawPredict"]
    limits: [max_tokens]
    model_after: /models/
  - paths: ["/model/**/converse", "/model/**/converse-stream"]
    limits: [inferenceConfig.maxTokens]
    model_after: /model/
  - paths: ["/model/**/invoke", "/model/**/invoke-with-response-stream"]
    limits: [max_tokens, inferenceConfig.maxTokens]
    model_after: /model/
  - paths: [/embeddings]
    model_after: /deployments/
    has_output: false
  - paths: ["/*:embedContent", "/*:batchEmbedContents"]
    model_after: /models/
    has_output: false

free: [/messages/count_tokens, /responses/input_tokens, "/*:countTokens", /count-tokens,
       /v1/moderations, /v1/files, /v1beta/files, "/v1/uploads/**", "/v1/conversations/**",
       "/responses/*/cancel", "/v1internal:loadCodeAssist", "/v1internal:onboardUser",
       "/v1internal:listExperiments", "/v1internal:retrieveUserQuota",
       "/v1internal:fetchAdminControls", "/v1internal:recordCodeAssistMetrics"]

# They report usage unasked, and refuse a field that they do not know.
never_asked_for_usage: [api.mistral.ai]

# What a call is taken to write if it sets no limit, and to read if it refers to stored input.
max_output: 128000
max_input: 1048576

request:
  # Beside "model", what tells a call from a request to another API with such a path.
  prompts: [messages, input, prompt, contents]
  # How many answers are written.
  copies: [n, best_of, generationConfig.candidateCount, request.generationConfig.candidateCount]
  # Input that is not in the body. These are the ends of fields' paths.
  references: [previous_response_id, previous_interaction_id, conversation,
               conversation.id, prompt.id, file_id, file_url,
               image_url, image_url.url, source.url, fileUri, cachedContent, s3Location.uri,
               server_url, mcp_servers.url]
  # A value other than these costs more, and needs a price of its own.
  tiers: [service_tier, serviceTier.type, speed]
  usual_tiers: [auto, default, standard, standard_only, flex, ""]

reply:
  # The name of every count has this in it. Once the model is known, other events are not parsed.
  mark: ken
  wrappers: [message, response, interaction, x_groq]
  model: [model, modelVersion]
  input: [usage.prompt_tokens, usage.input_tokens, usage.inputTokens, usage.total_input_tokens,
          usageMetadata.promptTokenCount, amazon-bedrock-invocationMetrics.inputTokenCount,
          x-amzn-bedrock-input-token-count]
  more_input: [usageMetadata.toolUsePromptTokenCount, usage.total_tool_use_tokens]
  # OpenAI and Google count cached tokens within the input, and the others beside it.
  cache_read_within: [usage.prompt_tokens_details.cached_tokens,
                      usage.input_tokens_details.cached_tokens,
                      usageMetadata.cachedContentTokenCount, usage.total_cached_tokens]
  cache_write_within: [usage.prompt_tokens_details.cache_write_tokens,
                       usage.input_tokens_details.cache_write_tokens]
  cache_read: [usage.cache_read_input_tokens, usage.cacheReadInputTokens,
               amazon-bedrock-invocationMetrics.cacheReadInputTokenCount,
               x-amzn-bedrock-cache-read-input-token-count]
  cache_write: [usage.cache_creation_input_tokens, usage.cacheWriteInputTokens,
                amazon-bedrock-invocationMetrics.cacheWriteInputTokenCount,
                x-amzn-bedrock-cache-write-input-token-count]
  long_cache_write: [usage.cache_creation.ephemeral_1h_input_tokens,
                     usage.input_tokens_details.cache_write_tokens_details.ttl_12h_tokens]
  output: [usage.completion_tokens, usage.output_tokens, usage.outputTokens, usage.total_output_tokens,
           usageMetadata.candidatesTokenCount, amazon-bedrock-invocationMetrics.outputTokenCount,
           x-amzn-bedrock-output-token-count]
  more_output: [usageMetadata.thoughtsTokenCount, usage.total_thought_tokens]
  # These are added up. Anthropic leaves some of them, such as a compaction, out of the others.
  step_input: [usage.iterations.input_tokens, usage.iterations.cache_read_input_tokens,
               usage.iterations.cache_creation_input_tokens]
  step_output: [usage.iterations.output_tokens]
  total: [usage.total_tokens, usage.totalTokens, usageMetadata.totalTokenCount]
