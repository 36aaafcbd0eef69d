AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Sluice's functions for sam build and sam local (docs/guides/sam.md). Deploy with the CDK stack (docs/guides/deploy.md).

Parameters:
  Architecture:
    Description: x86_64 runs without emulation on such a host. Build it with LAMBDA_ARCH=amd64.
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]

Globals:
  Api:
    BinaryMediaTypes: ["*~1*"]
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    Environment:
      # sam local fills these from the shell, and passes on no variable that is
      # not listed. An empty one has its default.
      Variables:
        REDIS_URL: ""
        REDIS_PASSWORD_SECRET: ""
        REDIS_CLUSTER: ""
        SLUICE_ACCEPT_LOSS: ""
        LLM_URL: ""
        LLM_API_KEY: ""
        LLM_API_KEY_SECRET: ""
        RESULT_TTL_SEC: ""
        SLUICE_CONFIG: ""
        SLUICE_NAMESPACE: ""
        SLUICE_PUBLIC_URL: ""
        SLUICE_BUCKET: ""
        AWS_ENDPOINT_URL_S3: ""
        SLUICE_DATA: /tmp/blobs
        SLUICE_ALLOW_NETS: ""
        SLUICE_LEASE: ""
        SLUICE_IO_SLOTS: ""
        SLUICE_CPU_SLOTS: ""
        SLUICE_WORKER_INPUT_MB: ""
        OTEL_EXPORTER_OTLP_ENDPOINT: ""
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: ""
        OTEL_EXPORTER_OTLP_HEADERS: ""
        OTEL_EXPORTER_OTLP_HEADERS_SECRET: ""
        OTEL_EXPORTER_OTLP_PROTOCOL: ""
        OTEL_EXPORTER_OTLP_COMPRESSION: ""
        OTEL_EXPORTER_OTLP_TIMEOUT: ""
        OTEL_RESOURCE_ATTRIBUTES: ""
        OTEL_SDK_DISABLED: ""
        OTEL_SERVICE_NAME: ""
        OTEL_TRACES_SAMPLER: ""
        OTEL_TRACES_SAMPLER_ARG: ""

Resources:
  Api:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      MemorySize: 512
      Timeout: 900
      Environment:
        Variables:
          SLUICE_ADMIN_KEY: ""
          SLUICE_ADMIN_KEY_SECRET: ""
          SLUICE_DISPATCHER_FUNCTION: ""
      Events:
        Root:
          Type: Api
          Properties: {Path: /, Method: ANY}
        Rest:
          Type: Api
          Properties: {Path: "/{proxy+}", Method: ANY}

  Dispatcher:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      MemorySize: 256
      Timeout: 180
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Environment:
        # While these are empty, the workers wait to be invoked by hand.
        Variables:
          SLUICE_WORKER_FUNCTION: ""
          SLUICE_CPU_WORKER_FUNCTION: ""
          SLUICE_WORKER_TIMEOUT: ""
      Events:
        EveryMinute:
          Type: ScheduleV2
          Properties: {ScheduleExpression: rate(1 minute)}

  Worker:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      MemorySize: 512
      Timeout: 900
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  CpuWorker:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      MemorySize: 2048
      Timeout: 900
      EphemeralStorage: {Size: 4096}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Environment:
        Variables:
          SLUICE_FONTS: ""

  Reaper:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      CodeUri: .
      MemorySize: 256
      Timeout: 60
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EveryMinute:
          Type: ScheduleV2
          Properties: {ScheduleExpression: rate(1 minute)}
