"""Replays a busy day of real jobs and an hour of real requests, and checks the ledger against the processes.

Jobs: Microsoft's ITP cluster traces (microsoft/elasticflow-traces, MIT licence; Gu et al., ASPLOS 2023).
Requests: Azure's LLM inference trace of 2023 (Azure/AzurePublicDataset, CC BY 4.0; Patel et al., ISCA 2024).
Neither is part of this project.
"""
